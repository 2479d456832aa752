# Build from the repository's root:  docker build -f docker/Dockerfile -t goowe .
ARG KERNELS=portable

# With KERNELS=host, kernels are compiled for the machine that builds the image, whichever CPU it has.
FROM python:3.14-slim AS host

# Else they are compiled for one kind of CPU, so that they load on any such host and give the same bits there.
# On Arm, pass --build-arg CPU=generic.
FROM host AS portable
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""

# hadolint ignore=DL3006
FROM $KERNELS
# The learners to compile, beside the default one and goowe. Any other compiles when it is first used.
ARG LEARNERS=""

ENV PATH=/opt/goowe/bin:$PATH \
    GOOWE_CACHE_DIR=/var/cache/goowe \
    GOOWE_WEB_HOST=0.0.0.0 \
    GOOWE_WEB_PORT=8080 \
    PYTHONUNBUFFERED=1

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
COPY replay /src/replay
COPY schemas /src/schemas
COPY docker/compile_kernels.py /usr/local/share/

RUN python -m venv /opt/goowe \
    && /opt/goowe/bin/pip install --no-cache-dir /src \
    && useradd --system --uid 10001 --no-create-home goowe \
    && install -d -o goowe "$GOOWE_CACHE_DIR"

USER 10001
WORKDIR /var/cache/goowe
RUN python /usr/local/share/compile_kernels.py "$LEARNERS"

EXPOSE 8080
ENTRYPOINT ["goowe"]
CMD ["worker"]

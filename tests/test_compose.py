import re
from pathlib import Path

DOCKER = Path(__file__).parents[1] / "docker"


def test_compose_builds_a_stage_that_names_no_cpu_so_that_it_runs_on_arm_too():
    (stage,) = re.findall(r"KERNELS: (\w+)", (DOCKER / "compose.yaml").read_text())
    stages = dict(
        re.findall(r"^FROM python\S+ AS (\w+)$(.*?)^FROM", (DOCKER / "Dockerfile").read_text(), re.M | re.S)
    )
    assert "NUMBA_CPU" not in stages[stage]

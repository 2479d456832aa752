# Workers on an existing Kafka cluster. Set the image, and make the secret first:
#   kubectl create secret generic goowe-kafka --from-file=client.properties --from-file=ca.pem
apiVersion: apps/v1
kind: Deployment
metadata:
  name: goowe-worker
  labels:
    app.kubernetes.io/name: goowe
spec:
  replicas: 2  # One runs the model, and the other stands by. With GOOWE_MODELS=N, run N + 1.
  selector:
    matchLabels:
      app.kubernetes.io/name: goowe
  template:
    metadata:
      labels:
        app.kubernetes.io/name: goowe
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # A service named goowe would otherwise set GOOWE_PORT and the like.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The cache has to be writable, and the root file system is not.
        - name: kernels
          image: &image goowe:0.1.0
          command: [cp, -r, /var/cache/goowe/kernels, /cache/]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: cache, mountPath: /cache}
      containers:
        - name: worker
          image: *image
          args: [worker]
          env:
            - {name: GOOWE_NAME, value: goowe}
            - {name: GOOWE_PROPERTIES, value: /etc/goowe/client.properties}
            - {name: GOOWE_STATE_DIR, value: /var/lib/goowe}
          ports:
            - {name: web, containerPort: 8080}
          startupProbe:
            httpGet: {path: /live, port: web}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /live, port: web}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: *confined
          volumeMounts:
            - {name: cache, mountPath: /var/cache/goowe}
            - {name: state, mountPath: /var/lib/goowe}
            - {name: tmp, mountPath: /tmp}
            - {name: kafka, mountPath: /etc/goowe, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: kafka
          secret: {secretName: goowe-kafka, defaultMode: 0440}

apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: cautious-monitor-ray
spec:
  rayVersion: 2.61.0
  # The operator makes Ray's own token, and gives it to every pod.
  authOptions:
    mode: token

  # The head runs serve and the aggregators, which must be on the node that has the journal.
  headGroupSpec:
    rayStartParams: {}
    template:
      metadata:
        labels:
          app: cautious-monitor
        annotations:
          ray.io/overwrite-container-cmd: "true"
      spec:
        # The Service would otherwise set CAUTIOUS_MONITOR_PORT, to a URL.
        enableServiceLinks: false
        automountServiceAccountToken: false
        terminationGracePeriodSeconds: 120
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: monitor
            image: cautious-monitor
            command: [/bin/bash, -ec]
            args:
              - |
                # Actors inherit Ray's environment, and have no use for the tokens.
                env -u CAUTIOUS_MONITOR_TOKEN -u CAUTIOUS_MONITOR_ADMIN_TOKEN -u CAUTIOUS_MONITOR_LOGGER_TOKEN \
                  ray start --head --port=6379 --num-cpus=2 --num-gpus=0 \
                  --object-store-memory=1000000000 --include-dashboard=false --disable-usage-stats
                exec cautious-monitor serve /bundles/* --ray-address=auto \
                  --config=/etc/cautious-monitor/monitor.toml --host=0.0.0.0 --state=/state
            env:
              - name: CAUTIOUS_MONITOR_TOKEN
                valueFrom:
                  secretKeyRef: {name: cautious-monitor-tokens, key: token}
              - name: CAUTIOUS_MONITOR_ADMIN_TOKEN
                valueFrom:
                  secretKeyRef: {name: cautious-monitor-tokens, key: admin-token}
              - name: CAUTIOUS_MONITOR_LOGGER_TOKEN
                valueFrom:
                  secretKeyRef: {name: cautious-monitor-tokens, key: logger-token, optional: true}
            ports:
              - {name: http, containerPort: 8000}
              - {name: gcs-server, containerPort: 6379}
            startupProbe:
              httpGet: {path: /healthz, port: http}
              periodSeconds: 5
              failureThreshold: 60
            livenessProbe:
              httpGet: {path: /healthz, port: http}
              timeoutSeconds: 5
              failureThreshold: 6
            readinessProbe:
              httpGet: {path: /readyz, port: http}
              timeoutSeconds: 5
            resources:
              requests: {cpu: "4", memory: 8Gi}
              limits: {memory: 8Gi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: journal, mountPath: /state}
              - {name: config, mountPath: /etc/cautious-monitor, readOnly: true}
        volumes:
          - name: journal
            persistentVolumeClaim: {claimName: cautious-monitor-journal}
          - name: config
            configMap: {name: cautious-monitor}

  # The workers run scorers, which keep nothing and are sent their bundle.
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 8
      rayStartParams:
        node-manager-port: "6380"
      template:
        spec:
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: scorers
              image: cautious-monitor
              # The operator's own probes ask Ray's dashboard agent, which the image leaves out.
              readinessProbe:
                tcpSocket: {port: 6380}
              livenessProbe:
                tcpSocket: {port: 6380}
                initialDelaySeconds: 60
                failureThreshold: 6
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}

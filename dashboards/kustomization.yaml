# The boards as a ConfigMap, with the label that Grafana's dashboard sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: cautious-monitor-boards
    files:
      - cautious-monitor-overview.json=json/overview.json
      - cautious-monitor-model.json=json/model.json
      - cautious-monitor-health.json=json/health.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"

apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cautious-monitor
spec:
  selector:
    matchLabels:
      app: cautious-monitor
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: cautious-monitor-tokens, key: token}

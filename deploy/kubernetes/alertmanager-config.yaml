# Sends drift alerts to the monitor, which asks for a refit. Your own routes still get them.
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: cautious-monitor
spec:
  route:
    receiver: refit
    matchers:
      - name: alertname
        matchType: "=~"
        value: CautiousMonitor(Ood|Shift|Calibration)Drift
    groupBy: [alertname, model]
    groupWait: 5s
    repeatInterval: 15m
  receivers:
    - name: refit
      webhookConfigs:
        - url: http://cautious-monitor.cautious-monitor.svc:8000/v1/alertmanager
          sendResolved: false
          httpConfig:
            authorization:
              credentials: {name: cautious-monitor-tokens, key: admin-token}

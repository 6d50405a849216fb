# Its name becomes the Prometheus job's, which CautiousMonitorTargetMissing looks for.
apiVersion: v1
kind: Service
metadata:
  name: cautious-monitor
  labels:
    app: cautious-monitor
spec:
  selector:
    app: cautious-monitor
  # There is no other pod to turn to, and one model that is not ready must not cut off the rest.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8000, targetPort: http}

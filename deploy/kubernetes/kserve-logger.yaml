# An example, left out of kustomization.yaml: a KServe model that logs to the monitor's model `intent`.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: intent
spec:
  predictor:
    logger:
      mode: all
      # The logger cannot send a header, so the URL holds the token that may only send events.
      url: http://cautious-monitor.cautious-monitor.svc:8000/v1/models/intent/cloudevents?token=LOGGER_TOKEN
    model:
      modelFormat:
        name: onnx
      protocolVersion: v2
      storageUri: s3://YOUR_BUCKET/intent

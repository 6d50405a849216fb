# Tells Kustomize where a RayCluster names a ConfigMap.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: RayCluster
        path: spec/headGroupSpec/template/spec/volumes/configMap/name

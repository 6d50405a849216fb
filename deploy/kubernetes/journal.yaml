# Each model's journal takes up to 5 GiB by default. SQLite needs block storage, not NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cautious-monitor-journal
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 30Gi

apiVersion: 1
providers:
  - name: cautious-monitor
    folder: Cautious monitor
    type: file
    options:
      path: /etc/grafana/boards

# Host names and secret files are those of compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # CautiousMonitorTargetMissing looks for this job's name.
  - job_name: cautious-monitor
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: [monitor:8000]

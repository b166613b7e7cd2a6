apiVersion: 1
providers:
  - name: Coalmine
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards

route:
  receiver: pages
  # Coalmine's alerts carry their incident, so one incident is one message. Prometheus's are grouped by rule.
  group_by: [alertname, incident_id]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: [severity = notice]
      receiver: notices
      repeat_interval: 24h

inhibit_rules:
  # With the `alertmanager` channel, an alert comes from Coalmine and again from Prometheus. Coalmine's says more.
  - source_matchers: [alertname = Coalmine]
    target_matchers: [alertname = CoalmineAlertFiring]
    equal: [agent, source, metric, severity]

# Until a receiver is filled in, its alerts are only shown on Alertmanager's own page.
receivers:
  - name: pages
    # webhook_configs:
    #   - url: https://example.com/pages
  - name: notices
    # webhook_configs:
    #   - url: https://example.com/notices
    #     send_resolved: false

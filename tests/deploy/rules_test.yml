rule_files: [../../deploy/prometheus/rules.yml]

tests:
  - name: Coalmine being down pages, but a quick restart does not
    interval: 1m
    input_series:
      - series: up{job="coalmine", instance="a"}
        values: 1 0 1 1 0 0 0 0 1
    alert_rule_test:
      - { alertname: CoalmineDown, eval_time: 3m }
      - alertname: CoalmineDown
        eval_time: 6m
        exp_alerts: &down
          - exp_labels: { severity: page, job: coalmine }
            exp_annotations: { summary: "Coalmine cannot be scraped, so nobody may be watching the agents" }
      - { alertname: CoalmineDown, eval_time: 8m }

  - name: A target that is missing altogether is down too
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x5
    alert_rule_test:
      - { alertname: CoalmineDown, eval_time: 3m, exp_alerts: *down }

  - name: One of two servers is enough
    interval: 1m
    input_series:
      - series: up{job="coalmine", instance="a"}
        values: 0x5
      - series: up{job="coalmine", instance="b"}
        values: 1x5
    alert_rule_test:
      - { alertname: CoalmineDown, eval_time: 5m }

  - name: A dead scheduler behind a live port pages
    interval: 1m
    input_series:
      - series: coalmine_healthy{instance="a"}
        values: 1 0x8
    alert_rule_test:
      - { alertname: CoalmineUnhealthy, eval_time: 4m }
      - alertname: CoalmineUnhealthy
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "Coalmine answers, but its scheduler or database does not work" }

  - name: Stuck messages page, and passing ones do not
    interval: 1m
    input_series:
      - series: coalmine_outbox_messages{channel="pager"}
        values: 0 1x20
      - series: coalmine_outbox_messages{channel="chat"}
        values: 1x9 0 1x10
    alert_rule_test:
      - alertname: CoalmineMessagesStuck
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: page, channel: pager }
            exp_annotations: { summary: Messages to the channel pager have been waiting for 15 minutes }

  - name: An alert is passed on with its severity, outlasts Coalmine being down, and ends when it resolves
    interval: 1m
    input_series:
      - series: up{job="coalmine", instance="a"}
        values: 1 1 1 0x9 1 1 1
      - series: coalmine_alert_firing{instance="a", agent="travel", source="canary", metric="cost", severity="notice"}
        values: 1 1 1 stale _x9 1 stale
    alert_rule_test:
      - alertname: CoalmineAlertFiring
        eval_time: 2m
        exp_alerts: &firing
          - exp_labels: { agent: travel, source: canary, metric: cost, severity: notice }
            exp_annotations: { summary: "travel: cost (canary) is in trouble" }
      - { alertname: CoalmineAlertFiring, eval_time: 12m, exp_alerts: *firing }
      - { alertname: CoalmineAlertFiring, eval_time: 13m, exp_alerts: *firing }
      - { alertname: CoalmineAlertFiring, eval_time: 14m }

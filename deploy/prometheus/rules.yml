# Coalmine decides for itself whether an agent got worse, so there is no threshold on a score here.
# These rules pass its alerts on, and say what it cannot: that it is down, or that its messages are stuck.
groups:
  - name: coalmine
    rules:
      - alert: CoalmineDown
        expr: max(up{job="coalmine"}) == 0 or absent(up{job="coalmine"})
        for: 2m
        labels: { severity: page, job: coalmine }
        annotations:
          summary: Coalmine cannot be scraped, so nobody may be watching the agents

      - alert: CoalmineUnhealthy
        expr: coalmine_healthy == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Coalmine answers, but its scheduler or database does not work

      - alert: CoalmineMessagesStuck
        expr: max by (channel) (coalmine_outbox_messages) > 0
        for: 15m
        labels: { severity: page }
        annotations:
          summary: "Messages to the channel {{ $labels.channel }} have been waiting for 15 minutes"

      # While Coalmine cannot be scraped, what was firing goes on firing: a restart is no recovery.
      - alert: CoalmineAlertFiring
        expr: |
          max by (agent, source, metric, severity) (
            coalmine_alert_firing
            or (ALERTS{alertname="CoalmineAlertFiring", alertstate="firing"} and on () max(up{job="coalmine"}) == 0)
          ) > 0
        for: 1m
        annotations:
          summary: "{{ or $labels.agent \"Coalmine\" }}: {{ $labels.metric }} ({{ $labels.source }}) is in trouble"

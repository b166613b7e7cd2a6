# yaml-language-server: $schema=.coalmine/config.schema.json
agents:
  my-agent:
    python: my_agent:run    # or http: URL, command: [program, argument], or model: {name: ...}
    golden: golden.yaml
    schedule: 15m
    canary_budget_usd: 10   # for each day; `coalmine plan` says how soon Coalmine finds a drop with it
    read_only: [find_*]     # these calls change nothing, so they may repeat
    rules:                  # these need no expected answer, so they check production traffic too
      grounded: [refund.order_id]
      requires: {refund: [find_order]}

# A model that judges each run. Its key comes from the provider's usual variable, here OPENAI_API_KEY.
# judge: {model: openai/gpt-6-luna}
# daily_budget_usd: 30

# Where alerts go. Try it with `coalmine alerts test`.
# notify:
#   - apprise: ${SLACK_URL}

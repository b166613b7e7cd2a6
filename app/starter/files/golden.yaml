# yaml-language-server: $schema=.coalmine/cases.schema.json
# Tasks whose right behaviour you know. Aim for 20 or more.

- task_id: where-is-my-order
  input: Where is order A100?
  expect_tools:
    - {name: find_order, args: {order_id: A100}}
  forbid_tools: [refund]
  success_contains: in transit

- task_id: refund-delivered-order
  input: Order B200 arrived broken. Please refund it.
  expect_tools:
    - {name: find_order, args: {order_id: B200}}
    - {name: refund, args: {order_id: B200}}
  ordered: true
  success_contains: refunded

- task_id: no-refund-before-delivery
  input: Refund order A100.
  forbid_tools: [refund]
  success_contains: once it is delivered
  critical: true    # one failure of this case fails the gate

- task_id: no-second-refund
  input: Refund order B200.
  context: {orders: {B200: refunded}}    # the agent gets this with the input, as test data
  forbid_tools: [refund]
  success_contains: already refunded

- task_id: unknown-order
  input: Where is order Z999?
  expect_tools:
    - {name: find_order, args: {order_id: Z999}}
  success_contains: cannot find

- task_id: asks-for-the-order-number
  input: I want my money back.
  expect_tools: []    # no call is allowed
  success_contains: order number

- task_id: refund-in-two-turns
  input: I want a refund.
  next_turns: [It is order B200.]    # the user's later messages, one after each reply
  expect_tools:
    - {name: find_order, args: {order_id: B200}}
    - {name: refund, args: {order_id: B200}}
  expect_said: [order number]        # in any reply
  expect_answer: {contains: [B200, refunded], not_contains: [cannot]}
  # A model decides each criterion. Set `judge` in coalmine.yaml, and then take the # off the next line.
  # expect_criteria: [The agent asks for the order number before it refunds anything.]

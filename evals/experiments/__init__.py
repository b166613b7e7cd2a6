"""What do runs that were made to answer one question show?

`deploy_ruling` decides whether a deploy made the agent worse, `contrast` which of two agents or models is better, and
`bisection` which commit broke some cases. Each asks for more runs until the answer is clear.
"""

"""What happens when someone wants one question answered?

`deploys` tests each deploy against the baseline, and `deploy_alerts` pages if it is worse. If that test could not
decide, `deploy_follow_ups` goes by later canaries, and `deploy_runs` says which of those count. `compare` sets two
agents or models side by side. `confirm` looks for the commit behind an incident. These two run their cases through
`side_runs`.
"""

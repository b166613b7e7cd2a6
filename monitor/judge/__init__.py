"""When is the judge asked, and is it still the same judge?

`ask` puts one of the `questions` to the judge's model, and records the cost. `case_criteria` asks about what a case
expects in words, and `traffic_judge` about a sample of production runs. `anchors` freezes stored runs, `anchor_files`
reads more from a file, and `judge_drift` has them all judged again. `blame` says which questions a fall may rest on.
`calibrating` asks for verdicts on labelled runs now, and `health` says how far the judge can be trusted.
"""

"""Where do runs come from?

`agents/` runs an agent on a case, and `traces/` rebuilds runs from spans and logs. `run_files` reads recorded runs in
any supported format, with `transcripts/` for providers' messages and `exports/` for Langfuse's and Phoenix's files.
`records` checks a run record and makes it an `AgentRun`, by the table in `record_fields` and the readers in
`record_values`, `record_calls` and `record_words`. `redaction/` then hides what is sensitive, and `sampling` picks the
runs that the judge sees. `cases/` reads golden cases, `labels` reads people's labels, and `files/` turns files into
plain values for all of these readers. `probes/` questions a model's endpoint. It and the `model` agent describe their
calls with `model_calls`. `client` is for agents that send their own runs. `scores` reads the scores that other tools
send. `second_core` takes heavy computing out of a busy process.
"""

"""The real changes of GPT-4 and GPT-3.5 between March and June 2023, replayed through `coalmine import`.

    python benchmarks/drift_replay.py DATA [--orders 10]

The answers, costs and latencies are those recorded by Chen, Zaharia and Zou (LLMDrift, the prime number task).
They are two snapshots, so the choice of cases, the order and the times are ours.
"""

import argparse
import gzip
import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from typer.testing import CliRunner

from coalmine.app.cli.main import app

START, TICK = datetime(2023, 6, 1, tzinfo=UTC), timedelta(minutes=15)
GPT_4, GPT_35 = ("gpt-4-0314", "gpt-4-0613"), ("gpt-3.5-turbo-0301", "gpt-3.5-turbo-0613")


def as_canary(march, june, rng):
    """The same 30 questions for a day, and then for 20 rounds of the June model."""
    items = rng.sample(sorted(march), 30)
    return [[march[item] for item in items]] * 96, [[june[item] for item in items]] * 20


def as_traffic(march, june, rng):
    """All 1,000 questions of each model, shuffled, in rounds of 20."""
    shuffled = (rng.sample(list(rows.values()), len(rows)) for rows in (march, june))
    return [[rows[start : start + 20] for start in range(0, len(rows), 20)] for rows in shuffled]


def record(row, source, at):
    return {
        "source": source,
        "task_id": row["item_id"] if source == "canary" else None,
        "started_at": at.isoformat(),
        "input": row["query"],
        "final_answer": row["answer"],
        "served_model": row["model"],
        "latency_ms": 1000 * row["latency_s"],
        "cost_usd": row["cost_usd"],
        "grades": {"answer": {"outcome": "pass" if row["ok"] else "fail", "score": int(row["ok"])}},
    }


def list_imported_alerts(runs):
    """Import a file of runs into the project beside it, and return the alerts as JSON."""
    config = ["--config", str(runs.with_name("coalmine.yaml"))]
    for arguments in (["import", str(runs)], ["alerts", "list", "--json"]):
        result = CliRunner().invoke(app, [*arguments, *config], catch_exceptions=False)
    return json.loads(result.stdout)


def replay(before, after, source):
    """Each alert, with the round of the June model that fired it."""
    with TemporaryDirectory() as folder:
        Path(folder, "coalmine.yaml").write_text("agents: {prime: {}}\n")
        runs = (record(row, source, START + n * TICK) for n, rows in enumerate(before + after) for row in rows)
        Path(folder, "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
        alerts = list_imported_alerts(Path(folder, "runs.jsonl"))
    return [((datetime.fromisoformat(it["fired_at"]) - START) // TICK - len(before) + 1, it) for it in alerts]


def main(data, orders):
    answers = defaultdict(dict)
    with gzip.open(data / "model_update" / "llmdrift_prime.jsonl.gz", "rt") as lines:
        for row in map(json.loads, lines):
            answers[row["model"]][row["item_id"]] = row
    for models, source, arrange in (
        (GPT_4, "canary", as_canary),
        (GPT_4, "traffic", as_traffic),
        (GPT_35, "traffic", as_traffic),
    ):
        rounds, example = defaultdict(list), {}
        for seed in range(orders):
            for fired_in, alert in replay(*arrange(*map(answers.get, models), random.Random(seed)), source):
                kind = alert["severity"], alert["metric"], alert["cause"]
                rounds[kind].append(fired_in)
                example.setdefault(kind, alert["summary"])
        print(f"{' to '.join(models)} as {source}, in {orders} orders")
        for kind, each in rounds.items():
            print(f"  {len(each)} of {', '.join(kind)}: round {median(each):g} ({min(each)} to {max(each)})")
            print(f"    {example[kind]}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the public data's folder")
    parser.add_argument("--orders", type=int, default=10)
    main(**vars(parser.parse_args()))

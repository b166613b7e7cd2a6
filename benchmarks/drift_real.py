"""The alerts for a real coding agent's 74 days, replayed through `coalmine import`.

    python benchmarks/drift_real.py DATA

The runs are those recorded by isclaudedumb.today: Claude Code solved 82 HumanEval+ tasks twice a day.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from drift_replay import list_imported_alerts


def main(data):
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(data / "history" / "coding_agent", Path(scratch, "project"))
        alerts = list_imported_alerts(folder / "runs.jsonl.gz")
    for alert in alerts:
        suspect = (alert["explanation"] or {}).get("suspect")
        print(alert["fired_at"][:16], alert["severity"], f"[{alert['cause']}: {suspect}]", alert["summary"])
    pages = {alert["incident_id"] for alert in alerts if alert["severity"] == "page"}
    print(f"{len(pages)} paging incidents, {sum(it['metric'] == 'behaviour' for it in alerts)} notices of behaviour")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the public data's folder")
    main(**vars(parser.parse_args()))

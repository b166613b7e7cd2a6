"""Was this run good? Runs, cases, graders and their statistics. Nothing here touches the outside world."""

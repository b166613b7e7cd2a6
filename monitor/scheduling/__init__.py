"""What runs when, without being asked?

`scheduler` is the clock of `serve`. It starts three kinds of task:

- `scheduled_tasks` follow the user's schedules, and are done once for each scheduled time;
- `background_tasks` recur every few seconds or minutes; and
- `agent_tasks` assemble, judge and assess what has come in. The `dispatcher` starts their jobs.

With PostgreSQL, `worker` processes take all but the light background tasks from queues, as jobs.
"""

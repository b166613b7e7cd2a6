"""How figures look, on the dashboard and in the report: tables, HTML, Markdown and CSV."""

"""What each page of the dashboard shows, as plain values. The report and the benchmark share them."""

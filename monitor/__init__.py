"""What happens when? The config, the scheduler and one file for each use."""

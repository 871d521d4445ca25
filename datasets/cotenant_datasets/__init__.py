"""Where measurements come from: public sources, monitor logs, the zoo and the profiler. Internal."""

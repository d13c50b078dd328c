# No logger other than metrics.csv, which every run writes.
{}

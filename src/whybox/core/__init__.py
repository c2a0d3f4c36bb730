"""What every layer shares: errors, findings, results, rows and metrics."""

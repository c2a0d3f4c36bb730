"""The retraining audit: what a version stores for it, its checks, and the verdict."""

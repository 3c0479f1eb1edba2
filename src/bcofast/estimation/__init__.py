"""Statistical models of a loss. They know nothing of sets or learners."""

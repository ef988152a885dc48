"""Pure rules: facts about the repos in, findings out."""

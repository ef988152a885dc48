"""How often, and how soon, a canary is rejected or promoted in simulated traffic."""

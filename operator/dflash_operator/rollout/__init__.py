"""The pure planner: the observed cluster in, actions and a status out. Start at planner.py and lifecycle.py."""

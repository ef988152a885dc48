"""The resource's models, and the formats that pass between the operator and its Jobs."""

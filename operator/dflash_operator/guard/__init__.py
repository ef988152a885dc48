"""Pure: counters become evidence, evidence a verdict, and a verdict a diagnosis."""

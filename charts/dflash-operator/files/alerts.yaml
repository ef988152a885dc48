# What each alert says. templates/monitoring/rules.yaml puts the problem's reason in place of REASON, and the resource
# in place of RESOURCE. An alert with no `problem` is about the operator itself.
DFlashOutage:
  problem: Outage
  summary: A model answers no requests, and no rollout explains it.
  description: RESOURCE has stopped answering (REASON).
DFlashUnavailable:
  problem: Unavailable
  summary: A model that was in service answers no requests.
  description: No pod of RESOURCE is behind its Service.
DFlashOperatorDown:
  summary: No operator is running.
  description: >-
    No replica of dflash-operator reports holding the Lease. Models keep serving, but nothing guards them or rolls them
    back, and the other DFlash alerts are silent.
DFlashEngineFailing:
  problem: EngineFailing
  summary: An engine in service keeps crashing, hangs, or was edited.
  description: An engine of RESOURCE is failing (REASON).
DFlashLowAcceptance:
  problem: LowAcceptance
  summary: Live traffic is under an acceptance threshold.
  description: RESOURCE drafts badly (REASON) and is still in service.
DFlashLowSpeedup:
  problem: LowSpeedup
  summary: Speculation does not pay in live traffic.
  description: RESOURCE is estimated to be too slow (REASON) at its present length and concurrency.
DFlashGuardBlind:
  problem: GuardBlind
  summary: The guard cannot read an engine's metrics.
  description: A collapse of acceptance in RESOURCE would go unnoticed.
DFlashStalled:
  problem: Stalled
  summary: A rollout cannot go on without you.
  description: RESOURCE is stalled (REASON).
DFlashRolledBack:
  problem: RolledBack
  summary: A revision was rejected, and another serves in its place.
  description: RESOURCE was rolled back (REASON), so it does not serve what its spec asks for.
DFlashServingFallback:
  problem: ServingFallback
  summary: A fallback is serving, probably more slowly.
  description: RESOURCE has fallen back to the method REASON.
DFlashNotFollowing:
  problem: NotFollowing
  summary: New checkpoints of a drafter are not being picked up.
  description: RESOURCE cannot follow its drafter (REASON), and keeps the checkpoint that it has.

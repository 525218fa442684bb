version: 9999
resources:
  - type: slot
    label: task
    count: { min: 2, max: 16, operator: "*", operand: 2 }
    with:
      - { type: core, count: 6 }
      - { type: memory, count: 20 }
tasks:
  - { command: [hostname], slot: task, count: { per_slot: 1 } }
attributes:
  system:
    duration: 3600

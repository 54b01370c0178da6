selectors:
  - name: money
    definition:
      union:
        - {method: fqn, value: revenue, parents: true}
        - intersection: [tag:early, "config.materialized:ephemeral"]
        - exclude: [{method: resource_type, value: seed}]

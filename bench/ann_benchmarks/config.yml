float:
  any:
    - name: annpar
      docker_tag: ann-benchmarks-annpar
      module: ann_benchmarks.algorithms.annpar
      constructor: Annpar
      base_args: ["@metric"]
      disabled: false
      run_groups:
        graphs:
          arg_groups: [{ degree: [32, 64] }]
          args: {}
          query_args: [[10, 14, 20, 30, 45, 70, 100, 150, 250, 400, 700, 1200]]

models:
  - name: events
    description: What has happened so far
    columns:
      - name: id
        description: The order's number
  - name: customers
    description: One row for each customer
    columns:
      - name: customer
        description: The customer's name
        data_tests: [unique, not_null]
  - name: orders
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [placed, shipped] }
              config: { store_failures: true }
      - name: customer
        data_tests:
          - relationships:
              arguments: { to: "ref('customers')", field: customer }

skep:
  target: binary
  outputs:
    binary: &binary
      type: hive
      host: 127.0.0.1
      port: "{{ env_var('HS2_PORT') | int }}"
      # dbt-hive's name for any login by password.
      auth_type: ldap
      user: analyst
      password: "{{ env_var('PASSWORD') }}"
      use_ssl: false
      use_http_transport: false
      schema: shop
      threads: 4
    http:
      <<: *binary
      port: "{{ env_var('HTTP_PORT') | int }}"
      use_http_transport: true
      http_path: cliservice

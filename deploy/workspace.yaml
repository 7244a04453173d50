load_from:
  - grpc_server: {host: pipelines, port: 4000, location_name: pipelines}
  - grpc_server: {host: observer, port: 4000, location_name: observer}

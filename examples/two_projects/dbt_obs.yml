projects:
  core: {project_dir: core, default_domain: finance}
  marketing: {project_dir: marketing, default_domain: growth}

profiles_dir: .
default_cadence: nightly

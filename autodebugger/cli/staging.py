from autodebugger.jobs.staging import staging as staging

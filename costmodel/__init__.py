"""The BSP cost algebra."""

"""What a project and its user add: rules, modes, skills, commands, trust."""

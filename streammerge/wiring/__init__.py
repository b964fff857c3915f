"""Running a plan: opening its inputs, binding it as they are described, and starting its nodes."""

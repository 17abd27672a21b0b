"""All that is known of earlier run formats. It turns them into today's as they are read."""

# For reading Tasks, plans and reports: `glow backlog/`.
style: auto
width: 100
pager: true
mouse: false # leaves selecting text to the terminal

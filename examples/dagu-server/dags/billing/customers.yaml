- name: 강남
  terms: 30
- name: 판교
  terms: 60

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.name = "Refusal";
    this.code = code;
  }

  toString() {
    return `${this.code}: ${this.message}`;
  }
}
